// Formats numbers, times and labels for people to read.

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [value, unit] =
    seconds >= 3600
      ? [seconds / 3600, "h"]
      : seconds >= 60
        ? [seconds / 60, "min"]
        : [seconds, "s"];
  const digits = value >= 100 ? 0 : value >= 1 ? 1 : 2;
  return `${value.toLocaleString("en", { maximumFractionDigits: digits })} ${unit}`;
}

/**
 * @param {number} seconds
 * @param {number} digits The number of decimals in the seconds.
 */
export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** @param {number} share */
export function percent(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/**
 * Names the one source of some time's input, or gives the share of each that is not a log.
 * @param {SecondsByInput} seconds
 */
export function inputSources({ logged, inferred, missing }) {
  const total = logged + inferred + missing;
  const parts = Object.entries({ inferred, missing })
    .filter(([, seconds]) => seconds > 0)
    .map(([name, seconds]) => (seconds === total ? name : `${percent(seconds / total)} ${name}`));
  return parts.join(", ") || "logged";
}

/** @param {number} value */
export function significant(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 }).replace("-", "−");
}

/** @param {Span} span */
export function steps([first, end]) {
  return end - first === 1 ? `step ${first}` : `steps ${first}–${end - 1}`;
}

/** @param {string} name */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** Shortens the UUID in an id. @param {string} id */
export function shortId(id) {
  return id.replace(/^([0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}/, "$1");
}

/** The middle bin of a motion histogram is no motion, and each further one is twice as wide. */
export const ZERO_BIN = 9;

/** @param {number} bin */
export function motionBin(bin) {
  const rank = Math.abs(bin - ZERO_BIN);
  const sign = bin < ZERO_BIN ? "−" : "+";
  if (rank === 0) return "0";
  if (rank === ZERO_BIN) return `beyond ${sign}${2 ** (rank - 2)}`;
  return `${rank === 1 ? 0 : sign + 2 ** (rank - 2)} to ${sign}${2 ** (rank - 1)}`;
}

/** @param {EpisodeRow} episode */
export function episodeFacts({ game, tester, split, task, steps, rate }) {
  const length = `${duration(steps / rate)} at ${rate} Hz`;
  return [game, tester, split, length, task && `“${task}”`].filter(Boolean).join(" · ");
}

/** @param {Change & {screen?: ScreenAnswer | null}} change */
export function change({ mode, exclude, task, note, screen }) {
  const modeName = mode === "gui" ? "GUI" : "Gameplay";
  const parts = [
    mode && (screen ? `The whole screen is ${modeName}` : modeName),
    screen?.name && `named “${screen.name}”`,
    typeof exclude === "boolean" && (exclude ? "Excluded" : "Included"),
    typeof task === "string" && `“${task}”`,
    typeof note === "string" && (note ? `Note: ${note}` : "Note removed"),
  ];
  return parts.filter(Boolean).join(", ");
}
