"""Split an amount by shares, so that the parts add up to it exactly."""

import argparse
import sys
from decimal import Decimal
from fractions import Fraction
from math import floor


def split(units: int, shares: list[Fraction]) -> list[int]:
    """Round every part down, then give the units left over to those who lost most by that."""
    exact = [units * share / sum(shares) for share in shares]
    parts = [floor(part) for part in exact]
    losers = sorted(range(len(parts)), key=lambda index: parts[index] - exact[index])
    for index in losers[: units - sum(parts)]:
        parts[index] += 1
    return parts


def check(units: int, shares: list[Fraction], printed: list[str], scale: int) -> None:
    """Judges the printed amounts, since those are what people will pay."""
    parts = [Fraction(amount) * scale for amount in printed]
    fair = all(abs(parts[index] - units * share / sum(shares)) < 1 for index, share in enumerate(shares))
    if sum(parts) != units or not fair:
        sys.exit("The parts do not add up to the total. Do not use them.")


def payer(text: str) -> tuple[str, Fraction]:
    name, _, shares = text.partition("=")
    return name, Fraction(shares or 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("total", type=Fraction)
    parser.add_argument("payers", type=payer, nargs="+", metavar="NAME[=SHARES]")
    parser.add_argument("--tip", type=Fraction, default=0, metavar="PERCENT")
    parser.add_argument("--decimals", type=int, choices=range(4), default=2)
    options = parser.parse_args()
    shares = [share for _, share in options.payers]
    if options.total < 0 or options.tip < 0 or min(shares) <= 0:
        parser.error("the total and the tip cannot be negative, and shares must be above zero")

    scale = 10**options.decimals
    units = floor(options.total * (100 + options.tip) / 100 * scale + Fraction(1, 2))
    *printed, total = (str(Decimal(part).scaleb(-options.decimals)) for part in (*split(units, shares), units))
    check(units, shares, printed, scale)
    for index, (name, _) in enumerate(options.payers):
        print(f"{name}\t{printed[index]}")
    print(f"Total\t{total}\t(checked)")


if __name__ == "__main__":
    main()
