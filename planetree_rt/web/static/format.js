// Text formatting.

const MAX_DIGIT_COUNT = 12;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatNumber = (value, digitCount = 4) =>
  String(Number(value.toPrecision(digitCount)));

/** Returns "min to max", with enough digits to resolve a hundredth of the range. */
export function formatRange(min, max) {
  const magnitude = Math.max(Math.abs(min), Math.abs(max));
  const extraDigitCount = min < max ? Math.round(Math.log10(magnitude / (max - min))) : 0;
  const digitCount = Math.min(MAX_DIGIT_COUNT, 3 + Math.max(0, extraDigitCount));
  return `${formatNumber(min, digitCount)} to ${formatNumber(max, digitCount)}`;
}

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/** Returns a Map from each of `labels` to a distinct text of about `maxLength` characters. */
export function abbreviateLabels(labels, maxLength) {
  const sortedLabels = [...new Set(labels)].sort();
  const textCounts = new Map();
  const entries = sortedLabels.map((label, index) => {
    const neighbours = [sortedLabels[index - 1] ?? "", sortedLabels[index + 1] ?? ""];
    const text = abbreviateLabel([...label], neighbours, maxLength);
    const count = (textCounts.get(text) ?? 0) + 1;
    textCounts.set(text, count);
    return [label, count > 1 ? `${text}(${count})` : text];
  });
  return new Map(entries);
}

/** Keeps the start of `characters`, and the part where they differ from `neighbours`. */
function abbreviateLabel(characters, neighbours, maxLength) {
  if (characters.length <= maxLength) return characters.join("");
  const sliceText = (start, end) => characters.slice(start, end).join("");
  const prefixLength = Math.max(
    ...neighbours.map(([...other]) => {
      const index = characters.findIndex((character, at) => character !== other[at]);
      return index < 0 ? characters.length : index;
    }),
  );
  if (prefixLength < maxLength - 2) return `${sliceText(0, maxLength - 1)}…`;
  const headLength = Math.floor(maxLength / 3);
  const tailLength = maxLength - headLength - 1;
  const tailStart = characters.length - tailLength;
  if (prefixLength >= tailStart) return `${sliceText(0, headLength)}…${sliceText(tailStart)}`;
  return `${sliceText(0, headLength)}…${sliceText(prefixLength, prefixLength + tailLength - 1)}…`;
}
