//! Leaves out the headers by which the SDK describes itself and its retries to AWS.
//!
//! No service needs them, and the SDK builds and signs them anew for every call.

use aws_runtime::{
    invocation_id::InvocationIdInterceptor, request_info::RequestInfoInterceptor,
    user_agent::UserAgentInterceptor,
};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{
            Intercept,
            context::{
                BeforeSerializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
            },
            disable_interceptor,
        },
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::config_bag::ConfigBag;

/// Replaces those headers with a fixed user agent, in the clients that make a call for every event.
#[derive(Debug)]
pub(crate) struct FewHeaders;

impl Intercept for FewHeaders {
    fn name(&self) -> &'static str {
        "FewHeaders"
    }

    fn read_before_execution(
        &self,
        _: &BeforeSerializationInterceptorContextRef<'_>,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        config
            .interceptor_state()
            .store_put(disable_interceptor::<UserAgentInterceptor>(self.name()))
            .store_put(disable_interceptor::<InvocationIdInterceptor>(self.name()))
            .store_put(disable_interceptor::<RequestInfoInterceptor>(self.name()));
        Ok(())
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let user_agent = concat!("pokea/", env!("CARGO_PKG_VERSION"));
        context.request_mut().headers_mut().insert("user-agent", user_agent);
        Ok(())
    }
}
