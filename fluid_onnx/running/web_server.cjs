// Runs ONNX files in onnxruntime-web's WebAssembly build, under Node. It speaks the protocol of fluid/run/runner.py.
// Its arguments are the folders in which to look for the package.
const fs = require("node:fs");
const readline = require("node:readline");

// By ONNX's name: NumPy's, and the array that holds such elements.
const TYPES = {
  bool: ["b1", Uint8Array],
  int8: ["i1", Int8Array],
  uint8: ["u1", Uint8Array],
  int16: ["i2", Int16Array],
  uint16: ["u2", Uint16Array],
  int32: ["i4", Int32Array],
  uint32: ["u4", Uint32Array],
  int64: ["i8", BigInt64Array],
  uint64: ["u8", BigUint64Array],
  float16: ["f2", globalThis.Float16Array ?? Uint16Array],
  float32: ["f4", Float32Array],
  float64: ["f8", Float64Array],
};
const NPY_MAGIC = Buffer.from("\x93NUMPY\x01\x00", "latin1");
const NPY_HEADER_START = NPY_MAGIC.length + 2;

function readTensor(ort, path) {
  const bytes = fs.readFileSync(path);
  fs.unlinkSync(path);
  const dataStart = NPY_HEADER_START + bytes.readUInt16LE(NPY_MAGIC.length);
  const header = bytes.toString("latin1", NPY_HEADER_START, dataStart);
  const [, code, sizes] = header.match(/'descr': '.(\w+)', 'fortran_order': False, 'shape': \((.*)\)/);
  const [type, [, Elements]] = Object.entries(TYPES).find(([, [known]]) => known === code);
  const aligned = new Uint8Array(bytes.subarray(dataStart));
  return new ort.Tensor(type, new Elements(aligned.buffer), (sizes.match(/\d+/g) ?? []).map(Number));
}

function writeTensor(tensor, path) {
  const [code] = TYPES[tensor.type];
  const sizes = tensor.dims.map((size) => `${size},`).join("");
  const header = Buffer.from(`{'descr': '<${code}', 'fortran_order': False, 'shape': (${sizes})}\n`);
  const length = Buffer.alloc(2);
  length.writeUInt16LE(header.length);
  const data = Buffer.from(tensor.data.buffer, tensor.data.byteOffset, tensor.data.byteLength);
  fs.writeFileSync(path, Buffer.concat([NPY_MAGIC, length, header, data]));
}

// A file stays loaded from run to run, as it would for a user.
let loaded;

async function sessionFor(ort, request) {
  const bytes = fs.readFileSync(request.path);
  if (!loaded?.bytes.equals(bytes) || loaded.path !== request.path || loaded.optimise !== request.optimise) {
    await loaded?.session.release();
    loaded = undefined;
    const session = await ort.InferenceSession.create(bytes, {
      externalData: Object.entries(request.data_files).map(([path, found]) => ({ path, data: fs.readFileSync(found) })),
      graphOptimizationLevel: request.optimise ? "all" : "disabled",
      logSeverityLevel: 4,
    });
    loaded = { bytes, path: request.path, optimise: request.optimise, session };
  }
  return loaded.session;
}

async function answer(ort, request) {
  let stage = "load";
  try {
    const feed = Object.fromEntries(request.feed.map(({ name, path }) => [name, readTensor(ort, path)]));
    const session = await sessionFor(ort, request);
    stage = "run";
    const outputs = await session.run(feed);
    const results = session.outputNames.map((name, number) => {
      const path = `${request.stem}-${number}.npy`;
      writeTensor(outputs[name], path);
      return { name, path, lod: [] };
    });
    return { results };
  } catch (error) {
    return { stage, error: String(error.message ?? error) };
  }
}

function reply(message) {
  process.stdout.write(`\n${JSON.stringify(message)}\n`);
}

async function serve(folders) {
  let ort;
  try {
    ort = require(require.resolve("onnxruntime-web", { paths: folders }));
  } catch (error) {
    reply({ stage: "start", error: error.message.split("\n")[0] });
    return;
  }
  ort.env.wasm.numThreads = 1;
  reply({ version: ort.env.versions.web });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    reply(await answer(ort, JSON.parse(line)));
  }
}

serve(process.argv.slice(2));
