export interface Chart {
  label: string;
  width: number;
  height: number;
  x: { range: [number, number]; ticks: number[]; format(value: number): string };
  y: { ticks: number[]; format(value: number): string };
  lines: { points: [number, number][]; style: string; dots?(x: number, y: number): string }[];
  marks?: { point: [number, number]; style: string }[];
}

export function ticks(low: number, high: number, steps: number): number[];
export function chart(parts: Chart): SVGElement;
