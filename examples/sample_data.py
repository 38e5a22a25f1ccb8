"""Writes the made-up files that the recipes use into the current folder: python examples/sample_data.py"""

import numpy as np
import pandas as pd


def flights(random, count=20_000):
    """A month of flights. Delays at departure are partly made up in the air, less so against the wind."""
    departed = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(130 * np.arange(count), "s")
    airline, miles = random.integers(3, size=count), random.integers(200, 1500, count)
    left_late, headwind = random.exponential(12, count).round(), random.normal(0, 25, count).round()
    delay = 0.9 * left_late + 0.2 * headwind - 0.004 * miles + np.array([0, 6, -3])[airline]
    delay = (delay + random.normal(0, 5, count)).round()
    ids = [f"F{number}" for number in range(count)]
    departures = {"flight_id": ids, "departed": departed, "airline": np.array(["AB", "CD", "EF"])[airline]}
    departures |= {"miles": miles, "left_late": left_late, "headwind": headwind}
    landed = departed + pd.to_timedelta((40 + miles / 8 + delay - left_late).round(), "min")
    arrivals = pd.DataFrame({"flight_id": ids, "landed": landed, "delay": delay}).sort_values("landed")
    return {"departures.csv": pd.DataFrame(departures), "arrivals.csv": arrivals}


def power(random):
    """Two years of a town's hourly load, which rises in the cold and in the heat; and the next day."""
    at = pd.date_range("2024-12-01", "2026-12-01 23:00", freq="h", tz="Europe/Oslo")
    hour, day = at.hour.to_numpy(), at.day_of_year.to_numpy()
    weather = np.convolve(random.normal(0, 0.45, len(at)), np.ones(72), "same")
    celsius = (8 - 11 * np.cos((day - 15) / 58.1) - 3 * np.cos((hour - 3) / 3.82) + weather).round(1)
    load = 300 + 9 * (14 - celsius).clip(0) + 14 * (celsius - 20).clip(0) - 45 * (at.day_of_week >= 5)
    load += 90 * np.exp(-((hour - 8) ** 2) / 6) + 110 * np.exp(-((hour - 18) ** 2) / 8)
    frame = pd.DataFrame(
        {"at": at, "celsius": celsius, "load": (load + random.normal(0, 12, len(at))).round()}
    )
    return {"load.csv": frame[:-24], "tomorrow.csv": frame[-24:].drop(columns="load")}


def shops(random):
    """Six stores that each answer to price in their own way. The last has only just opened."""
    stores = {  # Elasticity, usual units, and days of sales.
        "airport": (-0.6, 90, 600),
        "centre": (-1.3, 220, 600),
        "harbour": (-1.1, 70, 600),
        "mall": (-1.9, 160, 600),
        "suburb": (-1.6, 110, 600),
        "station": (-1.2, 130, 6),
    }
    frames = []
    for store, (elasticity, usual, days) in stores.items():
        price, promo = random.uniform(3.5, 5.5, days).round(2), (random.random(days) < 0.2).astype(int)
        units = usual * (price / 4.5) ** elasticity * np.exp(0.25 * promo + random.normal(0, 0.15, days))
        columns = {"store": store, "price": price, "promo": promo, "units": units.round()}
        frames.append(pd.DataFrame(columns, index=range(-days, 0)))
    return {"shops.csv": pd.concat(frames).sort_index(kind="stable")}


def flats(random, count=3000):
    """Sales of flats, at 3 for each square metre. For 300 of them, a producer sends the price in cents."""
    area, rooms = random.uniform(30, 150, count).round(1), random.integers(1, 6, count)
    price = (10 + 3 * area + 5 * rooms + random.normal(0, 8, count)).round(2)
    price[2000:2300] *= 100
    frame = pd.DataFrame({"area": area, "rooms": rooms, "price": price})
    return {"monday.csv": frame[:2000], "broken.csv": frame[2000:2300], "mended.csv": frame[2300:]}


if __name__ == "__main__":
    for make in (flights, power, shops, flats):
        for name, frame in make(np.random.default_rng(0)).items():
            frame.to_csv(name, index=False, float_format="%g")
            print(f"Wrote {len(frame):,} rows to {name}.")
