"""The scales and units that the numeric grader knows."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    # Units of one kind can be converted. Each currency is a kind of its own.
    kind: str
    size: Fraction


SCALES = {
    name: 10**power
    for names, power in [
        ("hundred", 2),
        ("thousand k", 3),
        ("lakh", 5),
        ("million mn mm m mil mln", 6),
        ("crore", 7),
        ("billion bn b bil bln", 9),
        ("trillion tn trn t", 12),
    ]
    for name in names.split()
}
_SIZES = {
    "share": {
        "%|percent|per cent|pct|percentage point|pp": "1/100",
        "‰|per mille": "1/1000",
        "basis point|bp": "1/10000",
    },
    "time": {
        "millisecond|ms": "1/1000",
        "second|sec|s": "1",
        "minute|min": "60",
        "hour|hr|h": "3600",
        "day": "86400",
        "week|wk": "604800",
    },
    "calendar time": {"month": "1", "year|yr": "12", "decade": "120"},
    "length": {
        "millimeter|millimetre|mm": "0.001",
        "centimeter|centimetre|cm": "0.01",
        "meter|metre|m": "1",
        "kilometer|kilometre|km": "1000",
        "inch|inches": "0.0254",
        "foot|feet|ft": "0.3048",
        "yard|yd": "0.9144",
        "mile|mi": "1609.344",
    },
    "area": {
        "m2|m^2|square meter|square metre|sq m": "1",
        "cm2|cm^2": "0.0001",
        "km2|km^2|square kilometer|square kilometre|sq km": "1000000",
        "ft2|ft^2|square foot|square feet|sq ft": "0.09290304",
        "hectare|ha": "10000",
        "acre": "4046.8564224",
    },
    "speed": {
        "km/h|kph|kilometers per hour|kilometres per hour": "1",
        "m/s|meters per second|metres per second": "3.6",
        "mph|miles per hour": "1.609344",
    },
    "acceleration": {"m/s2|m/s^2|meters per second squared|metres per second squared": "1"},
    "mass": {
        "microgram|μg|mcg": "0.000001",
        "milligram|mg": "0.001",
        "gram|g": "1",
        "kilogram|kg": "1000",
        "tonne|ton|t": "1000000",
        "ounce|oz": "28.349523125",
        "lb": "453.59237",
    },
    "volume": {"milliliter|millilitre|ml|cm3|cm^3": "0.001", "liter|litre|l": "1", "m3|m^3": "1000"},
    "data": {
        "byte": "1",
        "kilobyte|kb": "1e3",
        "megabyte|mb": "1e6",
        "gigabyte|gb": "1e9",
        "terabyte|tb": "1e12",
    },
    "power": {"watt|w": "1", "kilowatt|kw": "1e3", "megawatt|mw": "1e6", "gigawatt|gw": "1e9"},
    "energy": {
        "wh": "1",
        "kilowatt-hour|kilowatt hour|kwh": "1e3",
        "megawatt-hour|megawatt hour|mwh": "1e6",
        "gwh": "1e9",
        "twh": "1e12",
    },
    "frequency": {"hz": "1", "khz": "1e3", "mhz": "1e6", "ghz": "1e9"},
    "voltage": {"millivolt|mv": "0.001", "volt|v": "1", "kilovolt|kv": "1e3"},
    "kelvin": {"kelvin|k": "1"},
    "celsius": {"°c|° c|celsius|degrees celsius": "1"},
    "fahrenheit": {"°f|° f|fahrenheit|degrees fahrenheit": "1"},
    "dollar": {"$|us$|usd|dollar|us dollar": "1", "cent|¢": "1/100"},
    "euro": {"€|eur|euro": "1"},
    "sterling": {"£|gbp": "1"},
    "yen or yuan": {"¥|jpy|yen|cny|rmb|yuan": "1"},
    "rupee": {"₹|inr|rupee": "1"},
    "franc": {"chf|franc": "1"},
}
UNITS = {
    name: Unit(kind, Fraction(size))
    for kind, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split("|")
}
