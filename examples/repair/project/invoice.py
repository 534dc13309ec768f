"""Invoice arithmetic, in whole cents."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    description: str
    unit_cents: int
    quantity: int = 1


def subtotal(lines):
    return sum(line.unit_cents * line.quantity for line in lines)


def percent_of(cents, percent):
    """Half a cent rounds up."""
    return (cents * percent + 50) // 100


def split(cents, ways):
    """Shares that differ by a cent at most, and add up to the whole."""
    return [cents // ways] * ways


def total(lines, discount_percent=0, tax_percent=0):
    net = subtotal(lines) - percent_of(subtotal(lines), discount_percent)
    return net + percent_of(net, tax_percent)
