// What a user did that the view does not show yet. A new connection starts from the last view that
// came, so exactly these must be sent again, also those that went into a tunnel that was broken.

// Tab.receive has the same list. Each is said anew or, like quitting, is for that viewer alone.
const PASSING = new Set(["open", "viewport", "seen", "hover", "want", "quit"]);

export class Unconfirmed {
  /** @type {string[]} */
  messages = [];
  #confirmed = 0;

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

  /** The user has put another view into the address, to which these no longer apply. */
  forget() {
    this.#confirmed += this.messages.splice(0).length;
  }

  /** For a new connection, which counts from 0. */
  restart() {
    this.#confirmed = 0;
    return this.messages;
  }
}
