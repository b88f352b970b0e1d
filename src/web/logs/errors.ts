export { errorsIn } from "../../core/text/errors.ts";
