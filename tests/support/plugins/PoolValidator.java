import java.io.IOException;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler;

/** Kafka's own check of a signed token, and a refusal of the extension pool=closed. */
public class PoolValidator extends OAuthBearerValidatorCallbackHandler {
    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        if (callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback check
                && "closed".equals(check.inputExtensions().map().get("pool"))) {
            check.error("pool", "is closed");
        } else {
            super.handle(callbacks);
        }
    }
}
