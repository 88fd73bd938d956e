export interface Place {
  pool: string | null;
  view: string;
  like: string | null;
}

export const place: Place;
export function link(changes: Partial<Place>): { href: string; onclick(event: MouseEvent): void };
export function ofPool(path: string): string;
