// Times, in the browser's zone.

const OF_DAY = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const format = (/** @type {object} */ parts) => new Intl.DateTimeFormat(undefined, parts);
const TODAY = format(OF_DAY);
const THIS_YEAR = format({ ...OF_DAY, month: "short", day: "numeric" });
const ANY_YEAR = format({ ...OF_DAY, month: "short", day: "numeric", year: "numeric" });

/**
 * Returns the time of day, with the date unless it is today.
 * @param {number} seconds since 1970
 */
export function clock(seconds) {
  const [moment, now] = [new Date(seconds * 1000), new Date()];
  if (!(Math.abs(moment.getFullYear()) < 10000)) return "unknown time";
  if (moment.toDateString() === now.toDateString()) return TODAY.format(moment);
  return (moment.getFullYear() === now.getFullYear() ? THIS_YEAR : ANY_YEAR).format(moment);
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.floor(Math.abs(seconds));
  if (whole < 60) return `${Number(seconds.toPrecision(4))} s`;
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${seconds < 0 ? "-" : ""}${hours ? `${hours} h ` : ""}${minutes} min ${whole % 60} s`;
}
