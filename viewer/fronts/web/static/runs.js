// The workspace: the table of runs beside the panels, and the section above them.

export class Runs {
  /** @param {(request: object) => void} ask */
  constructor(ask) {
    this.ask = ask;
  }

  /** @param {{part: string}} message */
  receive(message) {
    this.last = message;
  }
}
