import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses each topic setting that the topic's name holds. Vendors use either of two errors. */
public class Policy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        for (String key : request.configs().keySet()) {
            if (request.topic().contains(key)) {
                throw key.endsWith(".bytes")
                        ? new InvalidConfigurationException("Not on this plan.")
                        : new PolicyViolationException("Not on this plan.");
            }
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
