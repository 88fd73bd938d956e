export function withRegions(
  img: HTMLElement,
  summary: { regions: { label: string; left: number; top: number; right: number; bottom: number }[] },
): HTMLElement;
