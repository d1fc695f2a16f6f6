/** Every field must be named, though an optional one may be undefined. So a new field cannot be forgotten. */
export type EveryField<T> = { [Key in keyof Required<T>]: T[Key] };
