// Jobs in each state, for the tests of the views that show them.

/** Writes a job with a record, and gives its id. */
export async function submit(api, type, data = {}, options = {}) {
  return (await api("write", { type, data, record_ttl: "1h", ...options })).id;
}

export function hold(api, id, as = undefined) {
  return api("claim", { type: "*", id, lease: "1h", as });
}

export async function finish(api, id, result = null) {
  await api("ack", { claim: (await hold(api, id)).claim, result });
  return id;
}

export async function kill(api, id, error) {
  await api("fail", { claim: (await hold(api, id)).claim, error, retry: false });
  return id;
}

export async function stateOf(api, id) {
  return (await api("show", { id })).state;
}
