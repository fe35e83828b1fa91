// Send a file in chunks. Each carries the CRC-32 of all bytes before it, so it is never added to another file's.

const CHUNK = 4 << 20;
const STALL_MS = 30_000;
const LONGEST_PAUSE_MS = 10_000;

const TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

function crc32(bytes, before) {
  let crc = ~before;
  for (let at = 0; at < bytes.length; at++) crc = TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

class Broken extends Error {}

// Not fetch, which cannot tell a slow upload from one that hangs.
function call(method, url, { body, headers, signal, onSent }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    let timer = setTimeout(abort, STALL_MS);
    signal.addEventListener("abort", abort);
    request.upload.onprogress = ({ loaded }) => {
      clearTimeout(timer);
      timer = setTimeout(abort, STALL_MS);
      onSent?.(loaded);
    };
    request.onloadend = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
      const { status, responseText } = request;
      const isJson = request.getResponseHeader("Content-Type") === "application/json";
      if (signal.aborted) reject(signal.reason);
      else if (!status || status === 429 || (status >= 500 && status !== 507)) reject(new Broken());
      else if (isJson && status < 300) resolve(JSON.parse(responseText));
      else if (isJson) reject(Object.assign(new Error(JSON.parse(responseText).detail), { status }));
      else if (status === 507) reject(new Error(responseText));
      else if (status === 413) reject(new Error("A proxy before the portal refuses requests of 4 MB. Tell the portal's staff."));
      else reject(new Error("You have been signed out. Reload the page, and choose the same file to go on."));
    };
    request.open(method, url);
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.send(body);
  });
}

async function read(file, from, to) {
  try {
    return new Uint8Array(await file.slice(from, to).arrayBuffer());
  } catch {
    throw new Error(`“${file.name}” has changed or cannot be read. Choose it again.`);
  }
}

// `report` is given what is being done ("comparing", "sending" or "waiting") and the bytes done.
export async function upload(url, file, fields, { token, signal, report }) {
  const options = { headers: { "X-CSRFToken": token }, signal };
  let address, there;
  let [done, crc, pause] = [0, 0, 0];

  async function catchUp() {
    there = await (address ? call("GET", address, options) : call("POST", url, { ...options, body: fields }));
    address = `${url}/${encodeURIComponent(there.name)}`;
    if (there.received < done) [done, crc] = [0, 0];
    while (done < there.received) {
      signal.throwIfAborted();
      report("comparing", done);
      const end = Math.min(done + CHUNK, there.received);
      [done, crc] = [end, crc32(await read(file, done, end), crc)];
    }
  }

  async function sendChunk() {
    const body = await read(file, done, done + CHUNK);
    const headers = { ...options.headers, "Content-Range": `bytes ${done}-${done + body.length - 1}/${file.size}` };
    const onSent = (count) => report("sending", done + count);
    const sent = call("PUT", `${address}?crc32=${crc}`, { body, headers, signal, onSent });
    const after = crc32(body, crc);
    there = await sent;
    [done, crc, pause] = [there.received, after, 0];
  }

  for (;;) {
    try {
      await catchUp();
      while (done < file.size) await sendChunk();
      if (crc === there.crc32) return;
      throw new Error(`“${there.name}” does not match this file. Delete it, and upload it again.`);
    } catch (error) {
      // A chunk that was given up for lost may have arrived after all.
      const isOvertaken = error.status === 409 && address && crc === there.crc32;
      if (!(error instanceof Broken || isOvertaken)) throw error;
      report("waiting", done);
      pause = Math.min(pause * 2 || 500, LONGEST_PAUSE_MS);
      await new Promise((resume) => {
        setTimeout(resume, pause);
        signal.addEventListener("abort", resume, { once: true });
      });
    }
  }
}
