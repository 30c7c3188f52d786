// What a user did that the view does not show yet. A new connection starts from the last view that
// came, so exactly these must be sent again, also those that went into a tunnel that was broken.

// These are never repeated. A new connection sends them afresh, and a quit is for one viewer only.
// PASSING in protocol.py is the same list.
const PASSING = new Set(["open", "viewport", "seen", "hover", "want", "quit"]);

export class Unconfirmed {
  /** @type {string[]} */
  messages = [];
  #confirmed = 0;

  /** How many messages the viewer will have dealt with on this connection, once all have come. */
  get count() {
    return this.#confirmed + this.messages.length;
  }

  /**
   * @param {string} type
   * @param {string} message
   * @returns {boolean} whether it is one that must not get lost
   */
  note(type, message) {
    if (!PASSING.has(type)) this.messages.push(message);
    return !PASSING.has(type);
  }

  /** @param {number} count how many the viewer has dealt with on this connection */
  confirm(count) {
    this.messages.splice(0, count - this.#confirmed);
    this.#confirmed = Math.max(this.#confirmed, count);
  }

  /** Drops the messages, which do not apply to a view that the user put into the address. */
  forget() {
    this.#confirmed += this.messages.splice(0).length;
  }

  /** Starts counting from 0 for a new connection, and returns the messages to repeat. */
  restart() {
    this.#confirmed = 0;
    return this.messages;
  }
}
