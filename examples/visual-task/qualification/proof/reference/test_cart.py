import unittest

import cart


class Cart(unittest.TestCase):
    def test_c1_an_empty_cart_says_so(self):
        self.assertEqual(cart.heading([]), "Your cart is empty")

    def test_c2_items_are_counted(self):
        self.assertEqual(cart.heading(["tea", "jam"]), "2 in your cart")
