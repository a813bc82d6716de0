import { expect } from "vitest";

// eventually is expect for something that is read again until it matches.
export const eventually = (read) => expect.poll(read, { timeout: 60_000 });
