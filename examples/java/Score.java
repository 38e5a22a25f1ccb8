import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.text.Normalizer;
import java.time.*;
import java.util.*;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Scores the JSON rows on standard input with a model's latest coefficients. The rules are in docs/message.md.
 * With --interval after the name, each prediction is followed by its low and its high. A file of messages, such
 * as model.json, may take the place of the server and the name.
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
  static final Pattern TIME = Pattern.compile(
      "(?<y>\\d{4})(?<mark>[-/.])(?<m>\\d\\d?)\\k<mark>(?<d>\\d\\d?)"
      + "(?:[Tt ](?<clock>\\d\\d?(?::\\d\\d){0,2}|\\d{4}|\\d{6})"
      + "(?:(?<=:\\d\\d:\\d\\d|\\d{6})[.,](?<fraction>\\d+))?"
      + "(?: ?(?<offset>[Zz]|UTC|GMT|[-+]\\d\\d(?::?\\d\\d)?)(?:\\[[\\w/+-]+])?)?)?");
  static final Map<String, List<String>> CYCLES = Map.of(
      "hour", List.of("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23".split(" ")),
      "weekday", List.of("Mon Tue Wed Thu Fri Sat Sun".split(" ")),
      "month", List.of("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ")));

  public static void main(String[] args) throws Exception {
    var messages = new File(args[0]).isFile()
        ? JSON.readerFor(JsonNode.class).<JsonNode>readValues(new File(args[0])).readAll()
        : latestMessages(args[0], args[1] + ".coefficients");
    var withInterval = List.of(args).contains("--interval");
    for (var rows = JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in); rows.hasNext(); ) {
      var cells = new HashMap<String, String>();
      flatten(rows.next(), "", cells);
      var message = modelFor(cells, messages);
      try {
        double score = score(message, cells), prediction = undo(message, score, message.at("/link/correction").asDouble());
        var bounds = bounds(message, score, prediction);
        System.out.println(prediction + (withInterval ? " " + bounds[0] + " " + bounds[1] : ""));
      } catch (DateTimeException error) {
        System.out.println("error: " + error.getMessage());
      }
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
      if (value != null) messages.add(JSON.readTree(value)); // Null is a model that was withdrawn.
    }
    return messages;
  }

  /** With --model-per, the model of the row's key, or else the --pool's; of two shards', that with more rows. */
  static JsonNode modelFor(Map<String, String> cells, List<JsonNode> messages) {
    return messages.stream()
        .filter(m -> m.get("key").isNull() || m.get("key").asText().equals(cells.get(m.get("model_per").asText())))
        .max(Comparator.comparing((JsonNode m) -> !m.get("key").isNull()).thenComparingLong(m -> m.get("samples").asLong()))
        .orElseThrow(() -> new IllegalArgumentException("No model has been published for " + cells));
  }

  static double score(JsonNode message, Map<String, String> cells) {
    if (message.get("format").asInt() > 2) throw new IllegalArgumentException("Unknown message format");
    var centred = message.has("about_origin");
    var fit = centred ? message.get("about_origin") : message;
    Map<String, Double> values = new HashMap<>(), origins = new HashMap<>();
    var levels = new HashMap<String, String>();
    var missing = new HashSet<String>();
    for (var field : message.get("fields")) {
      var name = field.get("name").asText();
      var cell = cells.getOrDefault(field.path("source").asText(name), "");
      if (field.has("timezone")) cell = partOf(field, cell);
      double value = apply(field, valueOf(field, cell).orElse(Double.NaN));
      if (!Double.isFinite(value)) missing.add(name);
      if (Double.isFinite(value)) levels.put(name, levelOf(field, cell));
      else if (field.path("flag").asBoolean()) levels.put(name, "");
      values.put(name, Double.isFinite(value) ? value : field.path("fill").asDouble());
      origins.put(name, centred ? field.path("origin").asDouble() : 0);
    }
    double score = fit.get("intercept").asDouble();
    for (var term : message.get("terms")) {
      var field = term.path("field").asText();
      double x = switch (term.get("kind").asText()) {
        case "level" -> term.get("level").asText().equals(levels.get(field)) ? 1 : 0;
        case "missing" -> missing.contains(field) ? 1 : 0;
        default -> 1;
      };
      for (var factor : term.path("factors")) {
        var name = factor.get("field").asText();
        double value = clip(values.get(name), factor, "low", "high");
        if (factor.has("levels")) value = texts(factor.get("levels")).contains(levels.get(name)) ? 1 : 0;
        else if (factor.has("above")) value = Math.max(0, value - factor.get("above").asDouble());
        else if (factor.has("below")) value = Math.max(0, factor.get("below").asDouble() - value);
        else if (factor.has("minus") || factor.has("low") || factor.has("high")) value -= factor.path("minus").asDouble();
        else value -= origins.get(name);
        x *= Math.pow(value, factor.get("power").asInt());
      }
      score += fit.get("coefficients").get(term.get("name").asText()).asDouble() * x;
    }
    return score;
  }

  /** A score in the target's units, and within the floor and the ceiling. */
  static double undo(JsonNode message, double score, double correction) {
    return clip(switch (message.at("/link/function").asText()) {
      case "log" -> Math.exp(score + correction);
      case "log1p" -> Math.expm1(score + correction);
      case "sqrt" -> Math.pow(Math.max(0, score), 2) + correction;
      default -> score;
    }, message, "floor", "ceiling");
  }

  /** Low and high. Nothing within the floor and the ceiling is ruled out until the model has an interval. */
  static double[] bounds(JsonNode message, double score, double prediction) {
    double most = Double.POSITIVE_INFINITY;
    if (!message.hasNonNull("interval")) {
      return new double[] {message.path("floor").asDouble(-most), message.path("ceiling").asDouble(most)};
    }
    JsonNode low = message.at("/interval/low"), high = message.at("/interval/high");
    return new double[] {
      Math.min(prediction, undo(message, low.get(0).asDouble() + low.get(1).asDouble() * score, 0)),
      Math.max(prediction, undo(message, high.get(0).asDouble() + high.get(1).asDouble() * score, 0))};
  }

  static double clip(double value, JsonNode node, String low, String high) {
    return Math.min(Math.max(value, node.path(low).asDouble(value)), node.path(high).asDouble(Double.POSITIVE_INFINITY));
  }

  static double apply(JsonNode field, double number) {
    if (Double.isNaN(number)) return number;
    return switch (field.path("function").asText()) {
      case "log" -> Math.log(number);
      case "log1p" -> Math.log1p(number);
      case "sqrt" -> Math.sqrt(number);
      case "power" -> Math.pow(number, field.get("exponent").asDouble());
      case "trend" -> clip((number - field.get("since").asDouble()) / 86_400, field, "low", "high");
      default -> number;
    };
  }

  /** The level that a label scores as: itself, the nearest in a calendar's cycle, or the first. */
  static String levelOf(JsonNode field, String label) {
    var known = texts(field.path("levels"));
    var cycle = CYCLES.getOrDefault(field.path("function").asText(), List.of(label));
    for (int step = 0; step < cycle.size(); step++) {
      for (int sign : new int[] {-1, 1}) {
        var near = cycle.get(Math.floorMod(cycle.indexOf(label) + sign * step, cycle.size()));
        if (known.contains(near)) return near;
      }
    }
    return known.isEmpty() ? null : known.get(0);
  }

  static List<String> texts(JsonNode array) {
    var texts = new ArrayList<String>();
    array.forEach(item -> texts.add(item.asText()));
    return texts;
  }

  /** The label of a time's hour, weekday or month; for a trend, its seconds since 1970. */
  static String partOf(JsonNode field, String cell) {
    var time = timeOf(cell, ZoneId.of(field.get("timezone").asText()));
    return switch (field.get("function").asText()) {
      case "hour" -> String.valueOf(time.getHour());
      case "weekday" -> CYCLES.get("weekday").get(time.getDayOfWeek().ordinal());
      case "month" -> CYCLES.get("month").get(time.getMonth().ordinal());
      default -> String.valueOf(time.toEpochSecond() + time.getNano() / 1e9);
    };
  }

  static ZonedDateTime timeOf(String cell, ZoneId zone) {
    var parts = TIME.matcher(cell.replaceFirst("^(\\d{4})(\\d\\d)(\\d\\d)(?=$|[Tt ])", "$1-$2-$3")
        .replaceFirst("^(\\d\\d?)\\.(\\d\\d?)\\.(\\d{4})", "$3-$2-$1").replaceFirst("^\\d{4}-\\d\\d$", "$0-01"));
    ZonedDateTime time = null;
    if (parts.matches()) {
      var clock = Objects.requireNonNullElse(parts.group("clock"), "0").replaceAll("(\\d\\d)(?=\\d)", "$1:").split(":");
      var micros = (Objects.requireNonNullElse(parts.group("fraction"), "") + "000000").substring(0, 6);
      var local = YearMonth.of(Integer.parseInt(parts.group("y")), Integer.parseInt(parts.group("m")))
          .atDay(Integer.parseInt(parts.group("d"))).atStartOfDay().plusNanos(1000 * Long.parseLong(micros));
      int[] units = {3600, 60, 1}, most = {24, 59, 60};
      for (int i = 0; i < clock.length; i++) {
        if (Integer.parseInt(clock[i]) > most[i]) throw new DateTimeException("No usable time: '" + cell + "'");
        local = local.plusSeconds(Integer.parseInt(clock[i]) * units[i]);
      }
      var offset = parts.group("offset");
      time = local.atZone(offset == null ? zone : ZoneId.of(offset.toUpperCase(Locale.ROOT))).withZoneSameInstant(zone);
    } else if (cell.matches(DECIMAL) && Double.parseDouble(cell) >= 1e8) {
      double epoch = Double.parseDouble(cell);
      long micros = Math.round(epoch < 1e11 ? epoch * 1e6 : epoch < 1e14 ? epoch * 1e3 : epoch < 1e17 ? epoch : epoch / 1e3);
      time = Instant.ofEpochSecond(micros / 1_000_000, micros % 1_000_000 * 1000).atZone(zone);
    }
    if (time != null && time.getYear() > 1900 && time.getYear() < 2200) return time;
    throw new DateTimeException("No usable time: '" + cell + "'");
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
