// Names, cells and errors come from files and models, so they are only ever set as text.
"use strict";

const MOST_ROWS_SHOWN = 1000;
const FILES = { images: "an image", table: "a CSV file", activity: "an accelerometer log" };
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
let chosen = null;
let requests = 0;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function ask(path, request = {}) {
  const token = byId("token").value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...request, headers }).catch(() => {
    throw new Error("The request could not be sent; check that the server is running.");
  });
  if (response.status === 401) {
    byId("login").hidden = false;
    throw new Error(token ? "The token is wrong." : "This server needs its token.");
  }
  const answer = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

async function describeModel() {
  const { kind, classes, inputs } = await ask("model");
  const rest = classes.length > 8 ? ` and ${classes.length - 8} more` : "";
  const task = classes.length ? `tells apart ${classes.slice(0, 8).join(", ")}${rest}` : `predicts ${inputs.target}`;
  byId("model").textContent = `This model ${task}.`;
  byId("invitation").textContent = `Drop ${FILES[kind]} here, or click to choose one`;
  byId("reading").hidden = kind === "images";
  byId("login").hidden = true;
}

function cell(name, value) {
  if (typeof value !== "number" || !/^(probability|confidence)/.test(name)) return element("td", value ?? "");
  return element("td", Object.assign(element("meter"), { value }), `${(100 * value).toFixed(1)}%`);
}

function table(rows) {
  const names = Object.keys(rows[0]).filter((name) => rows.some((row) => row[name] !== null && row[name] !== ""));
  const head = element("tr", ...names.map((name) => element("th", name)));
  return element("table", head, ...rows.map((row) => element("tr", ...names.map((name) => cell(name, row[name])))));
}

// One answer reads better with its classes down the page.
function ranked(row) {
  const ranks = Object.keys(row).filter((name) => /^class(_\d)?$/.test(name));
  return ranks.map((name) => ({ class: row[name], probability: row[name.replace("class", "probability")] }));
}

function show(file, { predictions, warnings }) {
  const shown = predictions.slice(0, MOST_ROWS_SHOWN);
  const cut = shown.length < predictions.length ? `, of which the first ${counted(shown.length, "row")} are shown` : "";
  byId("status").textContent = `${file.name}: ${counted(predictions.length, "answer")}${cut}.`;
  byId("warnings").append(...warnings.map((warning) => element("li", warning)));
  if (shown.length) byId("answers").append(table(shown.length === 1 && shown[0].class ? ranked(shown[0]) : shown));
}

async function send(file) {
  const number = ++requests;
  chosen = file;
  for (const id of ["error", "warnings", "answers"]) byId(id).replaceChildren();
  byId("status").textContent = `Sending ${file.name}…`;
  const form = new FormData();
  form.append("file", file);
  const body = file.type === "application/json" ? file : form;
  const query = new URLSearchParams(byId("options").value.trim());
  try {
    const answer = await ask(`predict?${query}`, { method: "POST", body });
    if (number === requests) show(file, answer); // or else a later file has overtaken it
  } catch (error) {
    if (number === requests) fail(error);
  }
}

function fail(error) {
  byId("status").textContent = "";
  byId("error").textContent = error.message;
}

function start(event) {
  event?.preventDefault();
  byId("error").textContent = "";
  describeModel().then(() => chosen && send(chosen), fail);
}

byId("login").onsubmit = byId("reading").onsubmit = start;
byId("file").onchange = ({ target }) => {
  if (target.files.length) send(target.files[0]);
  target.value = ""; // so that the same file, once mended, can be chosen again
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  const files = event.type === "drop" ? event.dataTransfer.files : [];
  if (files.length > 1) fail(new Error("Drop one file at a time."));
  else if (files.length) send(files[0]);
};
start();
