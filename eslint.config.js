import js from "@eslint/js";
import globals from "globals";

const PARSES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  { ignores: ["target", ".cache"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["src/**"], languageOptions: { globals: globals.node } },
  // Browser tests hold functions that run in the page.
  { files: ["src/**/*.js", "tests/browser/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["src/**/*.js"],
    rules: {
      "no-restricted-properties": [
        "error",
        ...PARSES_MARKUP.map((property) => ({ property, message: "Text from jobs stays text." })),
      ],
    },
  },
];
