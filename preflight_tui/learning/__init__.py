"""Learning from what agents have really done: the lessons of a launch or of all stored sessions, and adding them."""
