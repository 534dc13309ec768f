import unittest

from invoice import Line, percent_of, split, total


class Invoices(unittest.TestCase):
    def test_discount_comes_before_tax(self):
        self.assertEqual(total([Line("pen", 250, 4)], discount_percent=10, tax_percent=20), 1080)

    def test_an_even_split(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_a_split_loses_no_cent(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])


def rate_case(percent):
    def test(self):
        self.assertEqual(percent_of(200, percent), 2 * percent)

    return test


for rate in range(101):
    setattr(Invoices, f"test_a_rate_of_{rate}_percent", rate_case(rate))
