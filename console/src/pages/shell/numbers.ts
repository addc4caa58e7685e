const DECIMAL = /^(-?\d+)(?:\.(\d+))?$/;

/** Orders numbers as the server writes them, to their last digit. As in SQL, NaN is the greatest. */
export function compareNumbers(a: string, b: string) {
  const [first, second] = [DECIMAL.exec(a), DECIMAL.exec(b)];
  if (!first || !second) return Number(a === "NaN") - Number(b === "NaN") || Math.sign(Number(a) - Number(b)) || 0;
  const scale = Math.max(first[2]?.length ?? 0, second[2]?.length ?? 0);
  const scaled = ([, whole, fraction = ""]: RegExpExecArray) => BigInt(whole + fraction.padEnd(scale, "0"));
  return Math.sign(Number(scaled(first) - scaled(second)));
}
