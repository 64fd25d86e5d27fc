// SPDX-License-Identifier: Apache-2.0
// The server renders everything. This fetches the page again, changes what
// differs, draws the charts, and sends the forms without leaving the page.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;

// In the order of a chart's series. The dashes tell them apart without colour.
const STROKES = [
    { colour: "--link", dash: [] },
    { colour: "--rejecting", dash: [5, 3] },
    { colour: "--queueing", dash: [1.5, 2] },
];

// Charts

function themeColour(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(name);
}

function formatAge(seconds) {
    if (seconds === 0) {
        return "now";
    }
    return seconds % 60 ? `${seconds} s` : `${seconds / 60} min`;
}

function formatSeconds(seconds) {
    const [value, unit] = seconds < 1 ? [seconds * 1000, "ms"] : [seconds, "s"];
    return `${Number(value.toPrecision(3))} ${unit}`;
}

function createChart(canvas) {
    const isTime = canvas.parentNode.classList.contains("seconds");
    const format = isTime ? formatSeconds : String;
    const ticks = isTime ? { callback: format } : { precision: 0 };

    return new Chart(canvas, {
        type: "line",
        options: {
            animation: false,
            maintainAspectRatio: false,
            parsing: false,
            interaction: { mode: "index", intersect: false },
            elements: { point: { radius: 0 }, line: { borderWidth: 1.5 } },
            scales: {
                x: {
                    type: "linear",
                    max: 0,
                    grid: { display: false },
                    ticks: { maxRotation: 0, callback: x => formatAge(-x) },
                },
                y: {
                    min: 0,
                    grace: "10%",
                    grid: { color: () => themeColour("--rule") },
                    ticks: { maxTicksLimit: 4, ...ticks },
                },
            },
            plugins: {
                legend: {
                    position: "bottom",
                    labels: { boxWidth: 14, boxHeight: 7, padding: 6 },
                },
                tooltip: {
                    callbacks: {
                        title: ([item]) => formatAge(-item.parsed.x),
                        label: item =>
                            `${item.dataset.label}: ${format(item.parsed.y)}`,
                    },
                },
            },
        },
    });
}

// Each data- attribute of a canvas is a series: a number a second, up to now.
function drawChart(canvas) {
    const chart = Chart.getChart(canvas) || createChart(canvas);
    const { datasets } = chart.data;

    Object.entries(canvas.dataset).forEach(([name, text], index) => {
        const values = text.split(" ").filter(Boolean).map(Number);
        const { colour, dash } = STROKES[index % STROKES.length];

        datasets[index] = Object.assign(datasets[index] || {}, {
            label: name.replace(/_/g, " "),
            data: values.map((y, i) => ({ x: i + 1 - values.length, y })),
            borderColor: themeColour(colour),
            borderDash: dash,
            backgroundColor: "transparent",
        });
    });
    const minutes = Math.max(1, Math.ceil(datasets[0].data.length / 60));
    chart.options.scales.x.min = -60 * minutes;
    chart.options.scales.x.ticks.stepSize = minutes > 1 ? 60 : 30;
    chart.update();
}

function drawCharts() {
    Object.values(Chart.instances)
        .filter(chart => !chart.canvas.isConnected)
        .forEach(chart => chart.destroy());
    document.querySelectorAll("canvas").forEach(drawChart);
}

// Patching. A node that stays keeps its focus, typed text and scroll position.

function isCounterpart(old, fresh) {
    return old.nodeName === fresh.nodeName && old.id === fresh.id &&
        old.className === fresh.className;
}

function patchAttributes(old, fresh) {
    for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) {
            old.setAttribute(name, value);
        }
    }
    // Chart.js keeps a canvas's size in attributes of its own.
    if (old.nodeName !== "CANVAS") {
        old.getAttributeNames()
            .filter(name => !fresh.hasAttribute(name))
            .forEach(name => old.removeAttribute(name));
    }
}

function patchChildren(old, fresh) {
    const rest = [...old.childNodes];

    for (const child of [...fresh.childNodes]) {
        // Text is too much alike to be sought further on.
        const sought = child instanceof Element ? rest : rest.slice(0, 1);
        const at = sought.findIndex(node => isCounterpart(node, child));

        if (at < 0) {
            old.insertBefore(child, rest[0] || null);
        } else {
            rest.splice(0, at).forEach(node => node.remove());
            patch(rest.shift(), child);
        }
    }
    rest.forEach(node => node.remove());
}

function patch(old, fresh) {
    if (old.nodeName === "OUTPUT" || old.isEqualNode(fresh)) {
        return;
    }
    if (old instanceof Element) {
        patchAttributes(old, fresh);
        patchChildren(old, fresh);
    } else {
        old.nodeValue = fresh.nodeValue;
    }
}

// Talking to the server

// Cards keep their order while the reader is among them, or is in a form.
function areCardsInUse() {
    const cards = document.getElementById("cards");
    const isEdited = input => input.value !== input.defaultValue;

    return cards.getBoundingClientRect().top < 0 ||
        cards.querySelector("input:focus, select:focus, form:hover") !== null ||
        [...cards.querySelectorAll("input")].some(isEdited);
}

// fetch() refuses an address with a password in it, as location.href may have.
function address(holdCards) {
    const url = new URL(location.origin + location.pathname + location.search);

    if (holdCards) {
        const cards = [...document.getElementById("cards").children];
        url.searchParams.set("cards", cards.map(card => card.dataset.pool).join());
    }
    return url;
}

let lastAsked = 0;

async function load(holdCards, options) {
    const asked = ++lastAsked;
    const response = await fetch(
        address(holdCards),
        { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await response.text();

    if (!response.ok) {
        const isPlain = /^text\/plain/.test(response.headers.get("Content-Type"));
        throw new Error(isPlain ? text : `status ${response.status}`);
    }
    const page = new DOMParser().parseFromString(text, "text/html");
    if (!page.getElementById("cards")) {
        throw new Error("the answer is not the status page");
    }
    // A slow refresh must not undo a later change, or move a card now in use.
    if (asked === lastAsked && (holdCards || !areCardsInUse())) {
        document.title = page.title;
        patch(document.querySelector("main"), page.querySelector("main"));
        drawCharts();
    }
}

async function refresh() {
    const stale = document.getElementById("stale");

    try {
        if (!document.hidden) {
            await load(areCardsInUse());
            stale.hidden = true;
        }
    } catch (error) {
        const time = document.getElementById("time").textContent;
        stale.textContent =
            `These figures are from ${time}. Refreshing failed: ${error.message}`;
        stale.hidden = false;
    }
    setTimeout(refresh, REFRESH_MS);
}

async function submit(event) {
    const form = event.target;
    const output = form.querySelector("output");
    const body = new URLSearchParams(new FormData(form));

    event.preventDefault();
    body.set("action", event.submitter.value);
    output.textContent = "";
    try {
        await load(true, { method: "POST", body });
        form.reset();
        output.textContent = `Done at ${document.getElementById("time").textContent}.`;
        delete output.dataset.failed;
    } catch (error) {
        output.textContent = `Failed: ${error.message}`;
        output.dataset.failed = "";
    }
}

// A grey that reads on both the light and the dark panel.
Chart.defaults.color = "#7b8491";
Chart.defaults.font.size = 11;
document.documentElement.classList.add("scripted");
document.addEventListener("submit", submit);
drawCharts();
setTimeout(refresh, REFRESH_MS);
