import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["covey_server/dashboard/static/*.js"] }, // as in tsconfig.json
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { "prefer-const": "error", eqeqeq: ["error", "smart"] } },
];
