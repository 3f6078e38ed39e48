goal: Give the cart an empty state, as in the design.
acceptance_criteria:
  - id: C1
    description: An empty cart says that it is empty.
    verification_method: "test: the heading of a cart with no items"
  - id: C2
    description: A cart with items still counts them.
    verification_method: "guard: the heading of a cart with two items"
  - id: C3
    description: The empty page looks like the case cart.empty.
    verification_method: "review: compare a capture with the exported screenshot"
