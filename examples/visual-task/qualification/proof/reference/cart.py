def heading(items):
    return f"{len(items)} in your cart" if items else "Your cart is empty"
