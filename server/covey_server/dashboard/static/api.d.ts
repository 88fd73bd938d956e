import type { Tone } from "./messages.js";

/** `status` is 0 if no reply came. The code "dropped" means that nobody waits for one. */
export interface Failure extends Error {
  status: number;
  code?: string;
}

export interface Request {
  json?: unknown;
  body?: Blob;
  method?: string;
  blob?: boolean;
  seconds?: number;
  signal?: AbortSignal;
  lasting?: boolean;
}

export function call<Reply = any>(path: string, request?: Request): Promise<Reply>;
export function act(name: string, work: () => Promise<[string, Tone?] | void>): Promise<void>;
export function isRunning(name: string): boolean;
export function signedIn(): boolean;
export function signedOut(): AbortSignal;
export function refresh(): void;
export function redraw(): void;
