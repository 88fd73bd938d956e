/** The figure by which the pool's task compares ensembles. `field` is its key in an ensemble. */
export interface Measure {
  field: string;
  title: string;
}

export function written(measure: Measure): Measure & { exact(value: number): string; axis(value: number): string };
