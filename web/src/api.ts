import { forgetSession, session } from './session.ts';
import type { Progress } from './wire.ts';

export class ApiError extends Error {
  /** 0 if the server gave no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasStatus = (error: unknown, status: number): boolean => error instanceof ApiError && error.status === status;

type Query = Record<string, string | number | boolean | string[] | undefined>;

export interface Options {
  query?: Query;
  json?: unknown;
  body?: BodyInit;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** In place of the session. */
  token?: string;
}

/** A route under a sprite, whose parts may be anyone's text. */
export const under = (sprite: string, ...parts: string[]): string => '/v1/sprites/' + [sprite, ...parts].map(encodeURIComponent).join('/');

function withQuery(path: string, query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, String(value)]));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

const unreachable = () => new ApiError(0, 'The server does not answer. Check that hob is running, and your connection.');

export async function send(method: string, path: string, options: Options = {}): Promise<Response> {
  const bearer = options.token ?? session.value?.secret;
  const response = await fetch(withQuery(path, options.query), {
    method,
    headers: { ...options.headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) },
    body: options.json === undefined ? options.body : JSON.stringify(options.json),
    signal: options.signal,
    cache: 'no-store',
  }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  const said = await response.json().catch(() => ({}));
  if (response.status === 401 && bearer === session.value?.secret) forgetSession('Your session was refused. Sign in again.', session.value);
  const message = said.message ?? said.error ?? `The server answered ${response.status}. Try again in a moment.`;
  const id = response.status >= 500 && response.headers.get('Hob-Request-Id');
  throw new ApiError(response.status, id ? `${message} (request ${id})` : message);
}

export const call = async <T>(method: string, path: string, options?: Options): Promise<T> => (await send(method, path, options)).json();
export const get = <T>(path: string, signal?: AbortSignal, query?: Query): Promise<T> => call('GET', path, { signal, query });

/** The lines of a stream. One of the type "error" is thrown. */
export async function* lines<T>(method: string, path: string, options?: Options): AsyncGenerator<T> {
  const reader = (await send(method, path, options)).body!.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let unread = ''; ; ) {
      const { done, value } = await reader.read().catch(() => Promise.reject(unreachable()));
      if (done) return;
      const texts = (unread + value).split('\n');
      unread = texts.pop()!;
      for (const text of texts) {
        const line = JSON.parse(text);
        if (line.type === 'error') throw new ApiError(500, line.error ?? line.data);
        yield line;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Waits for the end of a request that reports its progress. */
export async function complete(method: string, path: string, options?: Options): Promise<Progress & { warnings: string[] }> {
  const warnings: string[] = [];
  for await (const line of lines<Progress>(method, path, options)) {
    if (line.type === 'warning') warnings.push(line.data ?? '');
    if (line.type === 'complete') return { ...line, warnings };
  }
  throw new ApiError(0, 'The answer broke off, so this may have happened or not. Look before you try again.');
}

export function openSocket(path: string, query?: Query): WebSocket {
  const socket = new WebSocket(location.origin.replace('http', 'ws') + withQuery(path, query), ['hob', session.value?.secret ?? 'none']);
  socket.binaryType = 'arraybuffer';
  return socket;
}
