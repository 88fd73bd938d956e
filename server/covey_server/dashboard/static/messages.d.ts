export type Tone = "good" | "info" | "warn" | "bad" | "quiet";

export function notice(tone: Tone, text: string): HTMLElement;
export function toast(text: string, tone?: Tone): void;
export function closeToast(): void;
export function once(handler: () => unknown): (event: MouseEvent) => unknown;
export function confirm(verb: string, effect: () => [Tone, string], state: unknown, work: () => unknown): void;
