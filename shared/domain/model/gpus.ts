/** NVIDIA's driver for dynamic resource allocation, and its class of whole GPUs. */
export const GPU_DRIVER = 'gpu.nvidia.com';

/** Whole GPUs that pods claim are packed as this resource. */
export const CLAIMED_GPU = `${GPU_DRIVER}/device`;
export const PLUGIN_GPU = 'nvidia.com/gpu';
