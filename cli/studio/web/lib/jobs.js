// Work that may take minutes, which the server does in the background.

import { get, post } from "./api.js";

const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 500;

/**
 * Starts a job, and waits for its result. A job that nobody waits for any longer still runs on.
 * @template Result
 * @param {string} route
 * @param {{in: string} & Record<string, unknown>} body
 * @param {(progress: JobProgress) => void} showProgress
 * @param {AbortSignal} [signal]
 * @returns {Promise<{job: string, result: Result, warnings: string[]}>}
 */
export async function runJob(route, body, showProgress, signal) {
  /** @type {{job: string}} */
  const { job } = await post(route, body);
  for (let waitMs = FIRST_POLL_MS; ; waitMs = Math.min(1.5 * waitMs, LONGEST_POLL_MS)) {
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    /** @type {JobStatus<Result>} */
    const status = await get("job", { in: body.in, job }, signal);
    if (status.error !== null) throw new Error(status.error);
    if (status.result !== null) return { job, result: status.result, warnings: status.warnings };
    showProgress(status);
  }
}
