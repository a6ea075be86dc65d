const PNG_DPI = 300;
const CSS_DPI = 96;

function renderPng(image) {
  const canvas = document.createElement("canvas");
  canvas.width = Math.round((image.naturalWidth * PNG_DPI) / CSS_DPI);
  canvas.height = Math.round((image.naturalHeight * PNG_DPI) / CSS_DPI);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

for (const button of document.querySelectorAll("figure button")) {
  button.addEventListener("click", () => {
    const figure = button.closest("figure");
    const image = figure.querySelector("img");
    const link = document.createElement("a");
    link.download = `${figure.dataset.fileStem}.${button.value}`;
    link.href = button.value === "png" ? renderPng(image) : image.src;
    link.click();
  });
}
