/** What `h` and `show` take: text, nodes, attributes, lists of those, or nothing. */
export type Part = string | number | boolean | null | undefined | Node | Record<string, unknown> | Part[];

export function $<T extends HTMLElement = HTMLElement>(id: string): T;
export function h(name: string, ...parts: Part[]): HTMLElement;
export function show(parent: Element, ...children: Part[]): void;
export function percent(share: number, digits?: number): string;
export function number(value: number, digits?: number): string;
export function count(n: number, noun: string): string;
export function empty(...parts: Part[]): HTMLElement;
export function ago(seconds: number): string;
export function prose(text: string): Part[];
