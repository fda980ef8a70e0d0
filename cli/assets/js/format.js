// Numbers, times and errors in words.

const UNITS = /** @type {const} */ ([
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
]);

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {Count} value */
export const count = (value) => number(value.count) + (value.more ? "+" : "");

/** @param {number} value @param {string} one */
export const plural = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** In the largest unit of which there are two. @param {number} millis */
export function duration(millis) {
  const [unit, length] = UNITS.find(([, length]) => millis >= 2 * length) ?? ["ms", 1];
  return `${number(Math.floor(millis / length))} ${unit}`;
}

/** In seconds or more. @param {string} time */
export function age(time) {
  const millis = Math.max(0, Date.now() - Date.parse(time));
  return millis < 2000 ? `${Math.floor(millis / 1000)} s` : duration(millis);
}

/** @param {string} time */
export function relative(time) {
  const age = Date.now() - Date.parse(time);
  if (Math.abs(age) < 2000) return "now";
  return age > 0 ? `${duration(age)} ago` : `in ${duration(-age)}`;
}

/** @param {Intl.DateTimeFormatOptions} options @returns {(time: string | number) => string} */
function inLocalZone(options) {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  // Right-to-left locales add direction marks, which the page would show as code points.
  return (time) => format.format(new Date(time)).replace(/\p{Cf}/gu, "");
}

export const clock = inLocalZone({ timeStyle: "short" });
export const day = inLocalZone({ month: "short", day: "numeric" });
export const moment = inLocalZone({
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  timeZoneName: "short",
});
export const zonedClock = inLocalZone({ hour: "2-digit", minute: "2-digit", timeZoneName: "short" });

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}
