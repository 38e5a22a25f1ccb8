"""What --pool gives 400 keys of 20 rows, on fresh rows: `python -m benchmarks.pooling`."""

import numpy as np

from tests.support.learning import feed, new_models, rmse
from tests.support.shops import Shops, reader_of

WORLDS = {
    "Slopes differ by 0.2; noise 1": {"noise": 1.0},
    "The same, noise 0.5": {},
    "The same, noise 0.1": {"noise": 0.1},
    "One key after another": {"in_turn": True},
    "Intercepts also differ, by 50": {"intercepts": 50},
    "A category of 30 levels too": {"levels": 30},
    "Keys do not differ": {"slopes": 0},
    "Slopes differ by 5, intercepts by 20": {"slopes": 5, "intercepts": 20},
}


def main() -> None:
    print("| Keys | Alone | `--pool` | Bayes | 90% interval |\n|---|---|---|---|---|")
    for title, world in WORLDS.items():
        shops, errors = Shops(**world), []
        fresh, best = shops.fresh()
        for pool in (False, True):
            models = new_models(model_per="k", pool=pool)
            feed(models, shops.columns)
            reader = reader_of(message.to_json() for message in models.messages(fresh=True))
            errors.append(reader.predict_many(fresh) - fresh["y"])
        low, high = reader.predict_interval_many(fresh)
        ratios = " | ".join(f"{rmse(each) / shops.noise:.2f}" for each in (*errors, best))
        print(f"| {title} | {ratios} | {np.mean((low <= fresh['y']) & (fresh['y'] <= high)):.1%} |")


if __name__ == "__main__":
    main()
