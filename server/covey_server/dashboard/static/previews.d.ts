export function rowView(row: Record<string, unknown>): HTMLElement;
