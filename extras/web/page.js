// Feeds a picture to a model with one input of [batch, channels, height, width], and shows each output's largest values.
import * as ort from "../../node_modules/onnxruntime-web/dist/ort.webgpu.min.mjs";

const SHOWN = 5; // of each output's largest values
const STRIDE = 32; // A free height or width is a multiple of this, which most networks need.
const LONGEST_SIDE = 960;

const element = (id) => document.getElementById(id);

function numbersIn(id) {
  const numbers = element(id).value.split(",").map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error(`"${element(id).value}" is not a list of numbers.`);
  return numbers;
}

function sizesFor(session, bitmap) {
  const [input, ...others] = session.inputMetadata;
  const [, channels, height, width] = input.shape;
  if (others.length || input.type !== "float32" || input.shape.length !== 4 || ![1, 3].includes(channels)) {
    throw new Error("This page feeds one float32 input of [batch, 1 or 3, height, width], which the model has not.");
  }
  const shrink = Math.min(1, LONGEST_SIDE / Math.max(bitmap.height, bitmap.width));
  const chosen = (size, own) => (Number.isInteger(size) ? size : Math.ceil((own * shrink) / STRIDE) * STRIDE);
  return [channels, chosen(height, bitmap.height), chosen(width, bitmap.width)];
}

function tensorOf(bitmap, [channels, height, width]) {
  const canvas = Object.assign(element("preview"), { height, width });
  const context = canvas.getContext("2d");
  context.drawImage(bitmap, 0, 0, width, height);
  const pixels = context.getImageData(0, 0, width, height).data;
  const means = numbersIn("mean");
  const deviations = numbersIn("deviation");
  const area = height * width;
  const data = new Float32Array(channels * area);
  for (let channel = 0; channel < channels; channel++) {
    const source = element("order").value === "BGR" ? 2 - channel : channel;
    const mean = means[channel] ?? means[0];
    const deviation = deviations[channel] ?? deviations[0];
    for (let place = 0; place < area; place++) {
      data[channel * area + place] = (pixels[place * 4 + source] / 255 - mean) / deviation;
    }
  }
  return new ort.Tensor("float32", data, [1, channels, height, width]);
}

// Names come from the model, so they are only ever set as text.
function tableOf(name, tensor) {
  const table = document.createElement("table");
  table.createCaption().textContent = `${name}: ${tensor.type}[${tensor.dims.join(", ")}]`;
  table.createTHead().innerHTML = "<tr><th>Index</th><th>Value</th></tr>";
  const rows = table.createTBody();
  const values = Array.from(tensor.data, Number);
  const largestFirst = [...values.keys()].sort((a, b) => values[b] - values[a]);
  for (const index of largestFirst.slice(0, SHOWN)) {
    const row = rows.insertRow();
    row.insertCell().textContent = index;
    row.insertCell().textContent = values[index].toPrecision(7);
  }
  return table;
}

async function run() {
  const bitmap = await createImageBitmap(element("picture").files[0]);
  const model = await element("model").files[0].arrayBuffer();
  const session = await ort.InferenceSession.create(model, { executionProviders: [element("provider").value] });
  try {
    const feed = { [session.inputNames[0]]: tensorOf(bitmap, sizesFor(session, bitmap)) };
    const started = performance.now();
    const outputs = await session.run(feed);
    const milliseconds = Math.round(performance.now() - started);
    element("outputs").replaceChildren(...session.outputNames.map((name) => tableOf(name, outputs[name])));
    return `Ran on ${element("provider").selectedOptions[0].text} in ${milliseconds} ms.`;
  } finally {
    await session.release();
  }
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const status = Object.assign(element("status"), { className: "", textContent: "Running…" });
  element("outputs").replaceChildren();
  try {
    status.textContent = await run();
  } catch (error) {
    Object.assign(status, { className: "failed", textContent: `Failed: ${error.message ?? error}` });
  }
});

if (!(await navigator.gpu?.requestAdapter())) element("provider").value = "wasm";
document.body.dataset.ready = "true";
