import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Stands in for MSK: takes a URL that is signed for one key and region. It checks no signature. */
public class IamValidator implements AuthenticateCallbackHandler {
    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) {
        if (callbacks[0] instanceof OAuthBearerValidatorCallback check) {
            String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()));
            if (url.matches(".*Action=kafka-cluster%3AConnect.*=MADEUP%2F\\d+%2Feu-north-1%2F.*Signature=.*")) {
                check.token(new Token(url, Set.of(), System.currentTimeMillis() + 900_000, "iam", null));
            } else {
                check.error("Access denied", null, null);
            }
        }
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    public void close() {}
}
