// Named steps that can be interrupted, and whose failures are kept.
"use strict";

/** An expected failure. Only its message is printed, with no stack. */
class Blocked extends Error {}

/** Runs named steps, and keeps each failure under its step's name. */
class Steps {
  errors = [];
  #interrupt = () => {};

  /** Resolves to whether `action` succeeded. */
  async attempt(name, action) {
    try {
      await new Promise((resolve, reject) => {
        this.#interrupt = reject;
        Promise.resolve().then(action).then(resolve, reject);
      });
      return true;
    } catch (error) {
      this.#record(name, error);
      return false;
    } finally {
      this.#interrupt = (error) => this.#record("fixture", error);
    }
  }

  /** Runs `[name, action]` pairs in order, up to the first that fails. */
  async sequence(steps) {
    for (const [name, action] of steps) {
      if (!(await this.attempt(name, action))) return false;
    }
    return true;
  }

  /** Fails the step that is running, so that the clean-up after it still happens. */
  interrupt(error) {
    this.#interrupt(error);
  }

  #record(name, error) {
    this.errors.push(`${name}: ${String(error?.message ?? error).split("\n")[0]}`);
    if (!(error instanceof Blocked)) console.error(`${name}:`, error?.stack ?? error);
  }
}

module.exports = { Blocked, Steps };
