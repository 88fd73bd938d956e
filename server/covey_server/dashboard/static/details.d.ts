export function when(time: number): string;
