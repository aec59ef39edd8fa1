const unprintable = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Spells out the characters with which text could hide or reorder itself. */
export const printable = (text: string, kept = ''): string =>
  text.replace(unprintable, (c) => (kept.includes(c) ? c : `\\u{${c.codePointAt(0)!.toString(16)}}`));

/** Likewise, for text of many lines. */
export const printableLines = (text: string): string => printable(text.replaceAll('\r\n', '\n'), '\n\t');

export function bytes(count: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  const amount = count / 1024 ** power;
  return `${+amount.toFixed(amount < 10 ? 1 : 0)} ${units[power]}`;
}

export const mebibytes = (count: number): string => bytes(count * 2 ** 20);
export const counted = (count: number, noun: string): string => `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;

export function relative(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [size, unit] = ([[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']] as const).find(([size]) => Math.abs(seconds) >= size) ?? [];
  if (!size || Math.abs(seconds) < 5) return Number.isNaN(seconds) ? '' : 'just now';
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

/** The server's messages are clauses. */
export const sentence = (text: string): string => printable(text).replace(/^[a-z]+\b/, (word) => (word === 'hob' ? word : word[0].toUpperCase() + word.slice(1))).replace(/(?<![.?])$/, '.');

/** What a person typed as a list, with commas between. */
export const listOf = (typed: string): string[] => typed.split(',').map((item) => item.trim()).filter(Boolean);
