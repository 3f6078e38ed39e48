def heading(items):
    return "Your cart is empty" if items else "0 in your cart"
