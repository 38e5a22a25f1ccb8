import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.text.Normalizer;
import java.time.Duration;
import java.util.*;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Scores the JSON rows on standard input with a model's latest coefficients. The rules are in docs/message.md.
 * With --interval after the name, each prediction is followed by its low and its high.
 *
 * <pre>
 * mvn -q dependency:copy-dependencies
 * echo '{"area": 71.5, "district": "harbour"}' | java -cp 'target/dependency/*' Score.java localhost:9092 prices
 * </pre>
 */
public class Score {
  static final ObjectMapper JSON = new ObjectMapper();
  static final String DECIMAL = "[+-]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][+-]?[0-9]+)?";
  static final String NO_VALUE = "(?i)|na|n/a|#n/a|null|nan|[+-]?inf(inity)?";
  static final String CODES = "USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL";
  static final String CURRENCY = "[A-Z]{0,2}\\p{Sc}|" + CODES + "|Rs\\.?|kr\\.?";
  static final Pattern AMOUNT = Pattern.compile("(?U)(?<open>\\(?)(?<sign>[-+\u2212]?)(?<before>(?:" + CURRENCY + ")?)\\s?"
      + "(?<late>[-+\u2212]?)(?<digits>\\.?[0-9](?:[0-9.,'\u2019\\s]*[0-9])?)\\s?(?<after>[^)]*)(?<close>\\)?)");
  static final String DIGITS =
      "(?U)([0-9]*|[1-9][0-9]{0,2}([,'\u2019\\s][0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3})(\\.[0-9]+)?";

  public static void main(String[] args) throws Exception {
    var messages = latestMessages(args[0], args[1] + ".coefficients");
    var withInterval = List.of(args).contains("--interval");
    for (var rows = JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in); rows.hasNext(); ) {
      var cells = new HashMap<String, String>();
      flatten(rows.next(), "", cells);
      var message = modelFor(cells, messages);
      double prediction = predict(message, cells);
      var bounds = bounds(message, prediction);
      System.out.println(prediction + (withInterval ? " " + bounds[0] + " " + bounds[1] : ""));
    }
  }

  /** The last committed message of each key in each shard. To stay current, go on polling. */
  static List<JsonNode> latestMessages(String servers, String topic) throws Exception {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", servers, "isolation.level", "read_committed", "allow.auto.create.topics", false);
    var latest = new HashMap<String, String>();
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      var partitions = consumer.partitionsFor(topic).stream()
          .map(info -> new TopicPartition(topic, info.partition())).toList();
      if (partitions.isEmpty()) throw new IllegalArgumentException("There is no topic " + topic);
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      // Offsets have gaps, so go by the position and not by the last record.
      while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          latest.put(record.partition() + " " + record.key(), record.value());
        }
      }
    }
    var messages = new ArrayList<JsonNode>();
    for (var value : latest.values()) {
      if (value != null) messages.add(JSON.readTree(value)); // Null is a model that --reset removed.
    }
    return messages;
  }

  /** With --model-per, the model of the row's key; if two shards have one, that with more rows. */
  static JsonNode modelFor(Map<String, String> cells, List<JsonNode> messages) {
    return messages.stream()
        .filter(m -> m.get("key").isNull() || m.get("key").asText().equals(cells.get(m.get("model_per").asText())))
        .max(Comparator.comparingLong(m -> m.get("samples").asLong()))
        .orElseThrow(() -> new IllegalArgumentException("No model has been published for " + cells));
  }

  static double predict(JsonNode message, Map<String, String> cells) {
    if (message.get("format").asInt() != 1) throw new IllegalArgumentException("Unknown message format");
    var centred = message.has("about_origin");
    var fit = centred ? message.get("about_origin") : message;
    var values = new HashMap<String, Double>();
    var missing = new HashSet<String>();
    for (var field : message.get("fields")) {
      var name = field.get("name").asText();
      var value = valueOf(field, cells.getOrDefault(name, ""));
      if (value.isEmpty()) missing.add(name);
      values.put(name, value.orElse(field.path("fill").asDouble()) - (centred ? field.path("origin").asDouble() : 0));
    }
    double prediction = fit.get("intercept").asDouble();
    for (var term : message.get("terms")) {
      var field = term.path("field").asText();
      double x = switch (term.get("kind").asText()) {
        case "level" -> !missing.contains(field) && term.get("level").asText().equals(cells.get(field)) ? 1 : 0;
        case "missing" -> missing.contains(field) ? 1 : 0;
        default -> 1;
      };
      for (var factor : term.path("factors")) {
        x *= Math.pow(values.get(factor.get("field").asText()), factor.get("power").asInt());
      }
      prediction += fit.get("coefficients").get(term.get("name").asText()).asDouble() * x;
    }
    return prediction;
  }

  /** Low and high. Nothing is ruled out until the model has an interval. */
  static double[] bounds(JsonNode message, double prediction) {
    if (!message.hasNonNull("interval")) return new double[] {Double.NEGATIVE_INFINITY, Double.POSITIVE_INFINITY};
    JsonNode low = message.at("/interval/low"), high = message.at("/interval/high");
    return new double[] {
      Math.min(prediction, low.get(0).asDouble() + low.get(1).asDouble() * prediction),
      Math.max(prediction, high.get(0).asDouble() + high.get(1).asDouble() * prediction)};
  }

  /** Empty if the cell is missing. A category's value says only that it is there. */
  static OptionalDouble valueOf(JsonNode field, String cell) {
    switch (field.get("kind").asText()) {
      case "category":
        return cell.matches(NO_VALUE) || isCode(field, cell) ? OptionalDouble.empty() : OptionalDouble.of(0);
      case "ordinal":
        for (int rank = 0; rank < field.get("levels").size(); rank++) {
          if (field.get("levels").get(rank).asText().equals(cell)) return OptionalDouble.of(rank);
        }
        return OptionalDouble.empty();
      default:
        return isCode(field, cell) ? OptionalDouble.empty() : numberOf(field, cell);
    }
  }

  static boolean isCode(JsonNode field, String cell) {
    var number = numberOf(field, cell).orElse(Double.NaN);
    for (var code : field.path("missing")) {
      if (code.isNumber() ? code.asDouble() == number : code.asText().equals(cell)) return true;
    }
    return false;
  }

  /** The cell's number, which may carry the field's unit. */
  static OptionalDouble numberOf(JsonNode field, String cell) {
    if (cell.matches("true|false")) return OptionalDouble.of(cell.equals("true") ? 1 : 0);
    if (cell.matches(DECIMAL)) return OptionalDouble.of(Double.parseDouble(cell));
    var parts = AMOUNT.matcher(cell);
    if (!field.has("unit") || !parts.matches()) return OptionalDouble.empty();
    String before = parts.group("before"), digits = parts.group("digits");
    var unit = (before + parts.group("after")).replaceAll("(?U)\\s|(?<=[a-z]{2})s$", "");
    var money = unit.matches("(" + CURRENCY + ").*");
    var doubtful = digits.matches(money ? "[1-9][0-9]{0,2}[.,][0-9]{3}" : "[1-9][0-9]{0,2},[0-9]{3}")
        && !before.matches("(?!R)[A-Z]*[$\u00a3\u00a5\u20b9]|USD|GBP|INR|Rs\\.?");
    var sign = parts.group("open") + parts.group("sign") + parts.group("late") + parts.group("close");
    if (!unit.equals(field.get("unit").asText()) || doubtful || !digits.matches(DIGITS)
        || !(sign.matches("[-+\u2212]?") || money && sign.equals("()"))) return OptionalDouble.empty();
    return OptionalDouble.of((sign.matches("[+]?") ? 1 : -1) * Double.parseDouble(digits.replaceAll("[^0-9.]", "")));
  }

  /** Names nested cells by their dotted paths, and spells each cell as levels and keys are spelt. */
  static void flatten(JsonNode node, String path, Map<String, String> cells) {
    var prefix = path.isEmpty() ? "" : path + ".";
    if (node.isObject()) {
      node.properties().forEach(entry -> flatten(entry.getValue(), prefix + clean(entry.getKey()), cells));
    } else if (node.isArray()) {
      for (int i = 0; i < node.size(); i++) flatten(node.get(i), prefix + i, cells);
    } else if (node.isNumber()) {
      cells.put(path, node.decimalValue().stripTrailingZeros().toPlainString());
    } else if (!node.isNull()) {
      var text = clean(node.asText()).replaceFirst("^(-?[0-9]+)\\.0+$", "$1");
      cells.put(path, text.matches("(?i)true|false") ? text.toLowerCase(Locale.ROOT) : text);
    }
  }

  static String clean(String text) {
    return Normalizer.normalize(text.replaceAll("^[ \t\r\n\u00a0]+|[ \t\r\n\u00a0]+$", ""), Normalizer.Form.NFC);
  }
}
