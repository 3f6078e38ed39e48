import unittest

from src.cart import heading


class Cart(unittest.TestCase):
    def test_c2_items_are_counted(self):
        self.assertEqual(heading(["tea", "jam"]), "2 in your cart")
