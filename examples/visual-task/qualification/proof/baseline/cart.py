def heading(items):
    return f"{len(items)} in your cart"
