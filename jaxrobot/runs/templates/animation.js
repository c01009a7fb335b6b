// Draws rigid shapes on a 2-D canvas, far ones first, so that a report needs no OpenGL.
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const minus = (a, b) => a.map((x, i) => x - b[i]);
const mean = points => [0, 1, 2].map(i => points.reduce((sum, p) => sum + p[i], 0) / points.length);
const shade = (colour, light) => `rgb(${colour.map(c => Math.min(255, 255 * c * light))})`;
const SUN = [0.35, -0.45, 0.82];

function prism(ring, height) {
  const top = ring.map(p => [...p, height]), bottom = ring.map(p => [...p, -height]);
  const sides = ring.map((_, i) => {
    const j = (i + 1) % ring.length;
    return [top[i], top[j], bottom[j], bottom[i]];
  });
  return [top, bottom, ...sides];
}

// A shape as flat faces, or as a rod: a line with round ends.
function outline({ kind, size: [a, b, c] }) {
  if (kind === "box") return prism([[a, b], [-a, b], [-a, -b], [a, -b]], c);
  if (kind === "cylinder") {
    const angles = Array.from({ length: 20 }, (_, i) => i * Math.PI / 10);
    return prism(angles.map(t => [a * Math.cos(t), a * Math.sin(t)]), b);
  }
  const half = kind === "capsule" ? b : 1e-4;
  return kind === "capsule" || kind === "sphere" ? [[[0, 0, half], [0, 0, -half]]] : [];
}

function play(element) {
  const { shapes, dt, poses } = JSON.parse(element.querySelector("script").textContent);
  const numbers = new Float32Array(Uint8Array.from(atob(poses), c => c.charCodeAt(0)).buffer);
  const frames = numbers.length / (12 * shapes.length), outlines = shapes.map(outline);
  const [canvas, button, slider, speed] = element.querySelectorAll("canvas, button, input, select");
  const pen = canvas.getContext("2d");
  let azimuth = -0.95, time = 0, last = null, playing = true;

  function placed(frame) {
    return shapes.flatMap((shape, i) => {
      const pose = numbers.subarray(12 * (frame * shapes.length + i));
      const move = p => [0, 1, 2].map(k => pose[k] + dot(pose.subarray(3 + 3 * k), p));
      const parts = outlines[i].map(part => part.map(move));
      return parts.length ? [{ shape, parts, centre: move([0, 0, 0]) }] : [];
    });
  }

  const first = placed(0), middle = mean(first.map(item => item.centre));
  const reach = Math.max(...first.flatMap(item => item.parts.flat().map(p => Math.hypot(...minus(p, middle)))));

  function draw(frame) {
    const items = placed(frame), target = [...mean(items.map(item => item.centre)).slice(0, 2), 0.8 * middle[2]];
    const [c, s] = [Math.cos(azimuth), Math.sin(azimuth)];
    const right = [-s, c, 0], up = [-0.31 * c, -0.31 * s, 0.95], back = [0.95 * c, 0.95 * s, 0.31];
    const eye = target.map((x, i) => x + 5 * reach * back[i]);
    const depth = p => -dot(minus(p, eye), back), zoom = p => 3 * canvas.height / depth(p);

    function paint(points, colour, width = 0) {
      pen.beginPath();
      for (const p of points) {
        const offset = minus(p, eye);
        pen.lineTo(canvas.width / 2 + zoom(p) * dot(offset, right), canvas.height / 2 - zoom(p) * dot(offset, up));
      }
      pen.fillStyle = pen.strokeStyle = colour;
      pen.lineWidth = Math.max(width * zoom(mean(points)), 1);
      pen.lineCap = pen.lineJoin = "round";
      if (points.length > 2) pen.closePath(), pen.fill();
      pen.stroke();
    }

    pen.fillStyle = "#eef1f4";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    const tile = Math.max(0.05, Math.round(10 * reach) / 20);
    for (let i = -16; i <= 16; i++) for (let j = -16; j <= 16; j++) {
      const [x, y] = [Math.round(target[0] / tile) + i, Math.round(target[1] / tile) + j];
      const corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]].map(p => [p[0] * tile, p[1] * tile, 0]);
      pen.globalAlpha = Math.max(0, 1 - Math.hypot(...minus(corners[0], target)) / (15 * tile));
      if ((x + y) % 2 && corners.every(p => depth(p) > reach)) paint(corners, "#d5dbe2");
    }
    pen.globalAlpha = 1;
    const girth = (shape, part) => part.length === 2 ? 2 * shape.size[0] : 0;
    for (const { shape, parts } of items) for (const part of parts) {
      paint(part.map(p => p.map((x, k) => x - SUN[k] * p[2] / SUN[2])), "#b4bcc6", girth(shape, part));
    }
    for (const { shape, parts, centre } of items.sort((a, b) => depth(b.centre) - depth(a.centre))) {
      for (const part of parts) {
        const outward = minus(mean(part), centre);
        if (part.length === 2) {
          paint(part, shade(shape.colour, 0.75), girth(shape, part));
          paint(part, shade(shape.colour, 1.05), 0.65 * girth(shape, part));
        } else if (dot(outward, minus(eye, mean(part))) > 0) {
          paint(part, shade(shape.colour, 0.8 + 0.3 * dot(outward, SUN) / Math.hypot(...outward)));
        }
      }
    }
  }

  function tick(now) {
    if (playing && last !== null) time = (time + speed.value * (now - last) / 1000) % (frames * dt);
    last = now;
    slider.value = Math.min(Math.floor(time / dt), frames - 1);
    draw(Number(slider.value));
    requestAnimationFrame(tick);
  }

  slider.max = frames - 1;
  slider.oninput = () => { time = (Number(slider.value) + 0.5) * dt; };
  button.onclick = () => { playing = !playing; button.textContent = playing ? "Pause" : "Play"; };
  canvas.onpointermove = event => { if (event.buttons) azimuth -= event.movementX / 150; };
  requestAnimationFrame(tick);
}

document.querySelectorAll(".animation").forEach(play);
