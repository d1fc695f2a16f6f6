import { createCredential } from '../shared/adapters/credential.ts';
import { parseOptions } from '../shared/options/parse.ts';
import { registerFunctions } from './register.ts';

const options = parseOptions(process.env);
registerFunctions({
  options,
  credential: createCredential(options.azure),
  insights: process.env.APPLICATIONINSIGHTS_CONNECTION_STRING,
});
