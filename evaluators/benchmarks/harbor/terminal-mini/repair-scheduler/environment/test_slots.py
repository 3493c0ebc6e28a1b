import unittest

import slots


class Slots(unittest.TestCase):
    def test_parse(self):
        self.assertEqual(slots.parse("09:30-11:00"), (570, 660))

    def test_touching_spans_are_joined(self):
        self.assertEqual(slots.merge([(20, 30), (10, 20)]), [(10, 30)])

    def test_the_end_of_the_day_is_free(self):
        self.assertEqual(slots.free([(0, 10)], (0, 60), 5), [(10, 60)])
